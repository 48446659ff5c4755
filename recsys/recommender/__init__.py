"""From a trained run to recommendations: for one request, for a log, or for a server."""
