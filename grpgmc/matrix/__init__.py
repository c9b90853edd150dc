"""The design as a matrix that gives products and Gram blocks: dense, sparse or streamed."""
