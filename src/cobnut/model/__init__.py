"""Models, from their lines to densities and predictions.

`languages` reads text into statements. `resolve` finds what each name is, and builds a `tree` of terms
whose axes have identities. `emit` turns terms into Python, last: for the `density` on the fitted data,
and for a `prediction` on other data.
"""
