"""Tables, figures and sentences that several chapters share."""
