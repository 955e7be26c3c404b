"""Published methods to compare DoS with. Each file holds one learner and its kernel."""
