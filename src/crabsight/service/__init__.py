"""The line as a Windows service."""
