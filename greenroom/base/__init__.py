"""Small things that every other folder uses: time, ids, errors and shared protocols."""
