"""The boundary at which users' columns, weights and matrices become clean numbers."""

from grpgmc.inputs.matrix import MatrixEncoder, matrix_design
from grpgmc.inputs.rows import row_values
from grpgmc.inputs.state import label_from_json, label_to_json

__all__ = ["MatrixEncoder", "label_from_json", "label_to_json", "matrix_design", "row_values"]
