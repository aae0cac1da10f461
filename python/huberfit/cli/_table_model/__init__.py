"""Linear models of a table's columns, behind `huberfit fit` and `huberfit predict`."""
