"""Rules and data types that use no database, network or clock."""
