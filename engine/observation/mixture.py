"""Rows of which some shares follow other laws, as lapses, guesses and idle responses do."""

from dataclasses import dataclass
from functools import reduce

from ...data_schema.rows import Choices, Floats
from ..model.parameters import ParameterValues
from ..model.workspace import Workspace
from ..numerics import autodiff as ad
from ..numerics.arithmetic import InfeasibleError
from ..numerics.autodiff import Dual
from .contaminants import MIXTURE_COUNTER
from .outcomes import Chances, Draws, OutcomeModel, Outcomes, RowLoglik


@dataclass(frozen=True)
class Mixture:
    """A row's likelihood is the sum of each law's, times its share. `inner` has what is left."""

    inner: OutcomeModel
    others: dict[str, OutcomeModel]
    """By the parameter that is their share."""

    def _parts(self, values: ParameterValues) -> list[tuple[OutcomeModel, ParameterValues, Dual]]:
        """Each law with its values and its log share, `inner` first."""
        shares = [values.natural(name) for name in self.others]
        if ((rest := 1 - reduce(Dual.__add__, shares)).value < 0).any():
            raise InfeasibleError("lapse, guess and idle add up to more than 1")
        others = zip(self.others.values(), shares, strict=True)
        decisions = self.inner, values.without("mixture"), ad.log(rest)
        return [decisions, *((law, values, ad.log(share)) for law, share in others)]

    def terms(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> list[RowLoglik]:
        """The log of each term of the sum: that of `inner`, and then those of `others`."""
        parts = [(law.loglik(own, rows, work), share) for law, own, share in self._parts(values)]
        return [x._replace(rows=x.rows + share.take(rows.pattern)) for x, share in parts]

    def loglik(self, values: ParameterValues, rows: Outcomes, work: Workspace) -> RowLoglik:
        terms = self.terms(values, rows, work)
        return terms[0]._replace(rows=ad.log_add(*(term.rows for term in terms)))

    def chances(self, values: ParameterValues, after: float, work: Workspace) -> Chances:
        def weighted(law: OutcomeModel, own: ParameterValues, log_share: Dual) -> Chances:
            later = law.chances(own, after, work)
            whole = law.chances(own, 0.0, work) if after else later
            return later.scaled(log_share - whole.log_total)

        return reduce(Chances.plus, (weighted(*part) for part in self._parts(values)))

    def sample(self, values: ParameterValues, draws: Draws) -> tuple[Choices, Floats]:
        choice, time = self.inner.sample(values.without("mixture"), draws)
        place = draws.uniforms(MIXTURE_COUNTER)[0]
        for name, law in self.others.items():
            share = values.natural(name).value
            if (chosen := (place >= 0) & (place < share)).any():
                own = values.take(chosen), draws._replace(rows=draws.rows[chosen])
                choice[chosen], time[chosen] = law.sample(*own)
            place = place - share
        return choice, time
