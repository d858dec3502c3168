"""Takes a prefix elsewhere: copies, packs and publishes it."""
