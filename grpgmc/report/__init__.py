"""Turn the record of a fit into tables, text and plots."""

# TEMPORARY, with each line so marked: the old core's families lack what reports read.
try:
    from grpgmc import old_families as _old

    _old.Family.__dataclass_fields__ = {}
    for _f, _title, _link, _more in (
        (_old.GAUSSIAN, "linear", "", ()),
        (_old.BINOMIAL, "logistic", "log odds", ("auc", "error", "brier")),
        (_old.POISSON, "Poisson", "log rate", ()),
    ):
        vars(_f).update(title=_title, link_name=_link, metrics=("deviance", "mae", *_more))
        vars(_f).update(is_quadratic=_f is _old.GAUSSIAN, has_intercept=True)
except ImportError:
    pass
