"""Published methods to set DoS against. Each file holds one learner and its kernel."""
