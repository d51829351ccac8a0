"""What every other part needs: limits, waiting, threads and trace context."""
