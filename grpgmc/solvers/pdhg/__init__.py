"""The primal-dual hybrid gradient method, for either norm, with FASTA for its inner problems."""

from grpgmc.solvers.pdhg.iteration import pdhg_path

__all__ = ["pdhg_path"]
