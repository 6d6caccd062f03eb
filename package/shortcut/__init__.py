"""The C extension that makes a repeated call from Python cheap."""
