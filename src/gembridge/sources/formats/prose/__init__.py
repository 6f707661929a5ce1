"""What documents of every format share: how their formatting, tables, lists and equations are written as text."""
