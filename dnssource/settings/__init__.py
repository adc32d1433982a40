"""Every setting is a flag, a DNSSOURCE_ variable and a key in the settings file, in that order of precedence."""
