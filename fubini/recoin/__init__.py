class Fit:
    pass


class Report:
    pass
