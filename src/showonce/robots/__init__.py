"""Links to robots and PLCs. They translate requests and replies; the station decides what to pick."""
