"""Results as people read them: tables, sentences, plots and the report."""
