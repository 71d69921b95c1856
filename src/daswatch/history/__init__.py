"""The report of a month or a shift, from a site's store."""
