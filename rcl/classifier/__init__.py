"""The model that a user keeps: its ledger, its versions and its edits."""
