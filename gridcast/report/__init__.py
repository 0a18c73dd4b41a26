"""The parts of every report: charts, labels, and templates that make one HTML file that opens offline."""
