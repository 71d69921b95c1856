"""Tables as people and spreadsheets save them: labels, routes and CSV recordings are all read through here."""
