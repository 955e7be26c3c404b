"""What the columns of an import mean, and how their cells become features and classes."""
