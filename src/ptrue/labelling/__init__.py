"""Labels for a random sample of logged answers, from a person or a judge model."""
