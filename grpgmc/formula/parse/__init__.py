"""Step 1: from text to a `Formula`. Start at `syntax.parse`."""
