"""The local stack's watchdog: disk space, failing processes, log rotation and daily backups."""
