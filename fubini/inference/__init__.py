"""Where compiling and integrating meet: from a problem and a query to a number of the wanted accuracy."""
