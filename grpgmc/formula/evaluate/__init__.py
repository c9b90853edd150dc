"""Step 2: from expressions and rows to values and gaps. Start at `evaluator.Evaluator`."""
