"""What the commands use to build the book and mark coursework. Nothing below imports this."""
