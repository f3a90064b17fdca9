"""How anything is kept on disk: atomic writes, locks, journals and format versions."""
