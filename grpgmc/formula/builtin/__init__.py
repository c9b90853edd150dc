"""What a formula may call: R's `functions`, and `transforms` that learn from the rows."""
