"""What people read: terminal summaries, HTML pages and the live monitor."""
