"""The advice of a counterfactual in sentences, for the terminal and the report alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ...data_schema.io.output import Record
from ..advertising.answer import Answer, Curve, gains, is_trivial, segments_to_change
from ..advertising.prior_lean import SHARES
from .formatting import GOALS, RATE, Unit, Words, joined, seconds, sentence_case
from .withholding import no_recommendation, remedies

_LISTED = 3
"""Segments that are named one by one."""
_EVIDENCE = {
    "measured": "by real outcomes at these lengths",
    "projected": "by the model, and not yet tested",
    "withheld": "the data supports no advice",
}


class Tile(NamedTuple):
    title: str
    value: str
    detail: str


@dataclass(frozen=True)
class Advice:
    result: Answer

    @cached_property
    def words(self) -> Words:
        return Words.of(self.result.model, self.result.labels)

    @property
    def unit(self) -> Unit:
        return GOALS[self.result.goal]

    @property
    def goal(self) -> str:
        """What the best exposure maximises."""
        if self.result.goal == "p_upper":
            return self.words.rate
        return "revenue net of cost" if self.result.cost else "revenue"

    @property
    def gain_heading(self) -> str:
        return "CPM gain" if self.result.goal == "cpm" else "gain, points"

    @property
    def level(self) -> str:
        return f"{100 * (1 - self.result.alpha):g}% interval"

    @property
    def measured(self) -> bool:
        return self.result.evidence == "measured"

    @property
    def advises(self) -> bool:
        """Given values have a curve whatever the data says, but one that misses is no advice."""
        return self.measured or not self.result.obstacle

    @cached_property
    def changing(self) -> list[Curve]:
        """The segments that the advice names."""
        result = self.result
        return segments_to_change(result.everyone, result.segments, result.targeting)

    @property
    def subjects(self) -> list[Curve]:
        """Those whose figures lead."""
        return self.changing[:_LISTED] or [self.result.everyone]

    @property
    def _now(self) -> str:
        current = self.result.current
        return "today's mix of lengths" if current is None else f"today's {seconds(current)}"

    def name_of(self, curve: Curve) -> str:
        everyone = curve is self.result.everyone
        return "everyone" if everyone else f"{', '.join(self.result.by)} = {curve.name}"

    def _for(self, curve: Curve) -> str:
        return "" if curve is self.result.everyone else f" for {self.name_of(curve)}"

    def _gain(self, record: Record) -> str:
        interval = self.unit.interval(record, "gain", change=True)
        gain = self.unit.full(record["gain"], change=True)
        return f"{gain} ({self.level} {interval})" if interval else gain

    def today_of(self, curve: Curve) -> float:
        """The figure that a curve's gain is measured from."""
        observed = curve.evidence != "projected"
        return float(curve.today[f"observed_{self.result.goal}" if observed else self.result.goal])

    def _keeps(self, best: Record) -> bool:
        return bool(is_trivial(best["gain"], best["value"]) and not best["clear"])

    def headline(self) -> str:
        """The one sentence to act on, which says what kind of evidence it has."""
        if not self.measured and self.result.obstacle and self.result.gap:
            return no_recommendation(self.result.obstacle, self.result.gap)
        change = self._change(best := self.result.everyone.advised)
        if self.measured and change:
            if self.result.randomised:
                return f"Measured: use {change}."
            return f"Measured, but not at random: {change} did best, and is worth testing."
        if change:
            return f"Projected: {change} is worth testing against {self._now}."
        if self._keeps(best):
            rest = "does clearly better" if self.measured else "looks worth testing"
            return (
                f"{sentence_case(self.result.evidence)}: keep {self._now}. No other length {rest}."
            )
        rest = "comes out highest" if self.measured else "is the one worth testing"
        unclear = f"no length clearly beats {self._now}. {seconds(best['exposure'])} {rest}"
        return f"{sentence_case(self.result.evidence)}: {unclear}."

    def _change(self, best: Record) -> str:
        """What is advised in place of today's lengths, if anything is."""
        if len(self.changing) > _LISTED:
            count = f"{len(self.changing)} of the {len(self.result.segments)} segments"
            return f"another length for {count} by {', '.join(self.result.by)}"
        if self.changing:
            return joined(f"{seconds(c.advised['exposure'])}{self._for(c)}" for c in self.changing)
        return seconds(best["exposure"]) if gains(best) else ""

    def tiles(self) -> list[Tile]:
        """The headline's figures."""
        result, sign = self.result, "%" * (self.unit is RATE)
        title = sentence_case(self.goal) + ("" if self.unit is RATE else " per 1,000")
        evidence = result.evidence if self.advises else "withheld"
        tiles = [Tile("Evidence", sentence_case(evidence), _EVIDENCE[evidence])]
        if not self.advises:
            if (today := result.today[name := f"observed_{result.goal}"]) is not None:
                limits = self.unit.interval(result.today, name)
                tiles.append(Tile(f"{title} today", self.unit.plain(today) + sign, limits))
            return tiles
        for curve in self.subjects:
            best, who = curve.advised, self._for(curve)
            today = self.unit.plain(self.today_of(curve)) + sign
            if self._keeps(best):
                length = "As now" if result.current is None else seconds(result.current)
                return [*tiles, Tile("Length", length, "no change"), Tile(title, today, "today")]
            kind = "Length to use" if best["clear"] else "Length to test"
            gain = self.unit.with_interval(best, "gain", change=True)
            tiles += [
                Tile(kind + who, seconds(best["exposure"]), f"in place of {self._now}"),
                Tile(title + who, self.unit.plain(best["value"]) + sign, f"{today} today: {gain}"),
            ]
        return tiles

    def findings(self) -> list[str]:
        """What stands behind the headline, and what to do next."""
        if not self.advises:
            return self._without_advice()
        caveats = self._on_measurement() if self.measured else self.assumptions()
        figures = map(self._figures, self.subjects)
        return [*figures, *self._targeting(), *self._taps(), *caveats, *self._experiment()]

    def _without_advice(self) -> list[str]:
        result, sentences = self.result, []
        if (today := result.today[name := f"observed_{result.goal}"]) is not None:
            limits = f"{self.level} {self.unit.interval(result.today, name)}"
            sentences.append(
                f"The observed {self.goal} today is {self.unit.full(today)} ({limits})."
            )
        if not (result.obstacle and result.gap):
            return sentences
        return sentences + remedies(result.obstacle, result.gap, result.assessment, self.words)

    def _figures(self, curve: Curve) -> str:
        best, unit = curve.advised, self.unit
        verb = "was" if self.measured else "would be"
        text = f"At {seconds(best['exposure'])}{self._for(curve)}, the {self.goal} "
        if best["gain"]:
            today = unit.plain(self.today_of(curve)) + "%" * (unit is RATE)
            text += f"{verb} {unit.full(best['value'])}, against {today} today: {self._gain(best)}."
        else:
            text += f"is {unit.full(best['value'])}."
        if others := ", ".join(f"{x:g}" for x in sorted(best["as_good"])):
            text += f" Within the margin of error, these do as well: {others} s."
        return text

    def _targeting(self) -> list[str]:
        targeting, best = self.result.targeting, self.result.everyone.advised
        common, sentences = f"{seconds(best['exposure'])} for all", []
        if gain := targeting.get("segment"):
            sentences.append(f"A length for each segment gains {self._gain(gain)} over {common}.")
        by_user = None if self.measured else targeting.get("user")
        if by_user and not is_trivial(
            by_user["gain"] - (gain["gain"] if gain else 0), best["value"]
        ):
            sentences.append(f"A length for each user gains {self._gain(by_user)} over {common}.")
        return sentences

    def _taps(self) -> list[str]:
        name = "observed_p_accidental" if self.measured else "p_accidental"
        if not (taps := self.result.today.get(name)):
            return []
        return [
            f"Of today's {self.words.rate}, {RATE.plain(taps)} points are accidental taps, too "
            "quick to be decisions. The tables show the deliberate ones apart."
        ]

    def _on_measurement(self) -> list[str]:
        sentences = ["A gain's interval allows for having picked the best of several lengths."]
        if not self.result.randomised:
            sentences.append(
                "Lengths do not look randomly assigned, so something else about the users who got "
                "them may be the cause. Confirm this by an experiment."
            )
        if not self.result.uses_model:
            sentences.append(
                "These figures are counts of what users did, and need no model. The model does not "
                "hold here, so nothing is said of other lengths."
            )
        return sentences

    def assumptions(self) -> list[str]:
        """What a projection owes to that which the data cannot show."""
        found = [*map(self._on_prior_lean, self.subjects if self.result.prior_lean else ())]
        if found:
            found.insert(
                0,
                "This assumes that the ad causes all of a user's lean for or against clicking. "
                "Data of one length cannot show how much of it was there before the ad.",
            )
        return [*found, *self._on_sigma0()] or [
            "Figures at lengths that are not in the data rest on the model's form, and on its "
            "start: the lean that a user had before the ad."
        ]

    def _on_prior_lean(self, curve: Curve) -> str:
        advice, share = f"The advice{self._for(curve)}", curve.advised["reverses_at"]
        if share is None:
            return f"{advice} holds even if {SHARES[-1]:.0%} of that lean was there before."
        against = ", that is, if the ad moves users against their lean" if share > 1 else ""
        return f"{advice} reverses if {share:.0%} or more of that lean was there before{against}."

    def _on_sigma0(self) -> list[str]:
        if not (curves := self.result.sensitivity):
            return []
        lengths = [curve["best"]["exposure"] for curve in curves]
        span = f"{curves[0]['sigma0']:.3g} to {curves[-1]['sigma0']:.3g}"
        if len(set(lengths)) == 1:
            effect = f"stays {seconds(lengths[0])}"
        else:
            effect = f"moves between {min(lengths):g} and {seconds(max(lengths))}"
        if segments := len(curves[0]["best_by_segment"]):
            changed = max(curve["segments_changed"] for curve in curves)
            effect += f", and the advice changes in {changed or 'none'} of the {segments} segments"
        return [
            f"It also assumes how fast the ad works. Over the speeds tried (sigma0 from {span}), "
            f"the best length for all {effect}."
        ]

    def _experiment(self) -> list[str]:
        if not (experiment := self.result.experiment):
            return []
        opening = "To test it" if experiment["gain"] > 0 else "To check that a short ad loses"
        if self.measured:
            opening = "The model projects more from a length that was not tried. To test that"
        return [f"{opening}, {experiment_text(experiment)}."]


def experiment_text(experiment: Record) -> str:
    arms = joined("today's lengths" if x is None else seconds(x) for x in experiment["arms"])
    return (
        f"show {arms} at random, to {experiment['n_per_arm']:,} impressions each. That finds the "
        f"difference {experiment['power']:.0%} of the time"
    )
