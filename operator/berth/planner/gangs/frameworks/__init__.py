"""The gangs of the job frameworks: what each asks for now, and its members that come late."""
