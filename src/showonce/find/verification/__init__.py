"""The one verifier: it decides which candidates of any method are matches, and why the others are not."""
