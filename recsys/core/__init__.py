"""What every package uses: errors, limits, `Config`, devices and the observers' interfaces."""
