"""Tables, each a function from a selection or a model to a `ReportTable`."""
