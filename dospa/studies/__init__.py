"""Many runs as one job: data sets, learners and repeats, ranked in one report."""
