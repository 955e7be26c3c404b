"""From results to figures, tables and one HTML page. It reads nothing but the results schema."""
