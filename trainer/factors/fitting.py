"""From rated rows and what the experts expected of them, to a model's factors."""

import numpy as np
from scipy import sparse

from needrate.common.arrays import Floats
from needrate.models.document import Document
from needrate.models.factors.parameters import History, Vector, stored_rows
from needrate.models.factors.vectors import AttributeEffects, as_features
from needrate.models.scorer import Scorer
from needrate.trainer.dataset.examples import Examples

from .factorisation import SIZE, Side, factorise, first_factors
from .plan import Plan
from .priors import CustomerPrior, ImplicitFactors, LevelFeatures, product_prior


def fit_factors(
    document: Document, experts: Scorer, plan: Plan, examples: Examples, expected: Floats
) -> History:
    """`examples` all have a product, and `expected` is the experts' rating for each."""
    _, first_rows, who = np.unique(examples.customers, return_index=True, return_inverse=True)
    listed, what = np.unique(examples.products, return_inverse=True)
    who, what = who.astype(np.int32), what.astype(np.int32)  # It halves the matrices' indices.
    residuals = (plan.values[examples.ratings] - expected).astype(np.float32)
    unit = max(float(np.sqrt((residuals**2).mean(dtype=np.float64))), 1e-3)
    rated, sums = (
        sparse.csr_array((cells, (who, what)))
        for cells in (np.ones(len(who), np.float32), residuals / unit)
    )
    implicit = ImplicitFactors.of(rated)

    attributes, featurizer = document.attributes, experts.featurizer
    catalogue = featurizer.levels_of(np.arange(len(featurizer.catalogue)))
    describing = np.flatnonzero(featurizer.of_product & ~featurizer.is_id).tolist()
    descriptions = LevelFeatures(
        [attributes[at] for at in describing], catalogue[listed][:, describing]
    )
    profiles = LevelFeatures(
        [attributes[at] for at in plan.personal], examples.levels[first_rows][:, plan.personal]
    )

    customer_prior = CustomerPrior(profiles, implicit.of_customers)
    by_product = product_prior(descriptions, implicit.of_products, np.bincount(what))
    customers = Side(rated, sums, customer_prior)
    products = Side(rated.T.tocsr(), sums.T.tocsr(), by_product.fit)
    noise = factorise(
        customers,
        products,
        float((residuals**2).sum(dtype=np.float64)) / unit**2,
        *first_factors(rated, sums, descriptions.matrix, implicit.of_products),
    )

    # Back in ratings, and so that a typical customer's factors are about 1.
    typical = np.sqrt(
        np.average(customers.means**2 + customers.variances, axis=0, weights=customers.counts)
    )
    to_customer = np.append(unit, 1 / typical[1:])
    to_product = np.append(unit, unit * typical[1:])
    vectors, variances = products.means * to_product, products.variances @ to_product**2
    implicit_factors = implicit.directions @ customer_prior.by_implicit.coefficients * to_customer

    lifts = expected - experts.expected_without_profile(plan.values, listed)[what]
    mean_lifts = (np.bincount(who, lifts) / customers.counts)[:, None]
    by_profile = np.hstack(
        [customer_prior.by_profile.coefficients * to_customer, profiles.regress(mean_lifts)]
    )
    new_customer = np.average(profiles.matrix @ by_profile, axis=0, weights=customers.counts)

    # What a typical customer thinks of a product is part of its reputation.
    vectors[:, 0] += as_features(vectors) @ new_customer[:SIZE]
    new_customer[:SIZE] = 0

    # A new product has no ratings to count, and is likelier to be rated if it is a popular kind.
    weights = products.counts * products.counts.sum() / (products.counts**2).sum()
    product_effects = descriptions.effects(descriptions.regress(vectors, weights))
    guesses = AttributeEffects.of(product_effects, attributes, SIZE).total(catalogue)
    new_product = np.average(vectors - guesses[listed], axis=0, weights=weights)
    misses = ((vectors - guesses[listed] - new_product) ** 2).sum(axis=1)
    new_variance = max(
        float(np.average(misses + variances, weights=weights)), float(variances.max())
    )

    rows = np.zeros((len(catalogue), 2 * SIZE + 1))
    rows[:, :SIZE], rows[:, SIZE] = guesses + new_product, new_variance
    rows[listed] = np.column_stack([vectors, variances, implicit_factors])
    customer_variances = customers.prior_variances * to_customer**2
    unknown = as_features(vectors) ** 2 @ customer_variances + new_variance
    return History(
        values=tuple(plan.values.tolist()),
        noise=float(f"{noise * unit**2:.4g}"),
        customer=_rounded(new_customer),
        customer_variances=_rounded(customer_variances.clip(1e-4)),
        customer_effects=profiles.effects(by_profile),
        new_product=_rounded(np.append(new_product, new_variance)),
        product_effects=product_effects,
        products=stored_rows(rows),
        experts_share=round(
            float(lifts.var() / (lifts.var() + np.average(unknown, weights=weights))), 4
        ),
    )


def _rounded(vector: Floats) -> Vector:
    return tuple((vector.round(4) + 0.0).tolist())
