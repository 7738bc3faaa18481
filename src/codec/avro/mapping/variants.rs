//! Pairs the variants of a Rust enum with the branches of a union. A variant has the branch that it is named like, or
//! else that which its struct is named like, or else the one at its own position.

use crate::codec::avro::schema::{Kind, Type};

/// A union as an enum sees it. Inside an `Option`, the null branch has no position.
#[derive(Clone, Copy)]
pub(super) struct Union<'s> {
    pub of: Type<'s>,
    pub is_in_option: bool,
}

/// A branch's variant, by the reason for their pairing.
#[derive(Clone, Copy)]
pub(super) enum Variant {
    Named(&'static str),
    AtPosition(usize),
    /// Its own position has gone to a variant with that branch's name.
    LeftOver(&'static str),
}

impl<'s> Union<'s> {
    pub(super) fn branches(self) -> impl Iterator<Item = (usize, Type<'s>)> + Clone {
        self.of.branches().filter(move |(_, branch)| !(self.is_in_option && branch.is_null()))
    }

    /// The one branch that has this name, whatever the case and the underscores.
    pub(super) fn named(self, name: &str) -> Option<(usize, Type<'s>)> {
        let only = |is_named: &dyn Fn(Type<'_>) -> bool| {
            let mut found = self.branches().filter(|&(_, branch)| is_named(branch));
            found.next().filter(|_| found.next().is_none())
        };
        only(&|branch| branch.name == name || branch.short_name() == name).or_else(|| {
            only(&|branch| match branch.kind {
                Kind::Record(_) | Kind::Enum(_) | Kind::Fixed(_) => is_alike(branch.short_name(), name),
                Kind::Null => is_alike("null", name) || is_alike("none", name),
                _ => {
                    is_alike(branch.keyword(), name) || branch.logical.is_some_and(|it| is_alike(&it.to_string(), name))
                }
            })
        })
    }

    /// Whether another branch could hold the same Rust value as this one, so that only a name tells them apart.
    pub(super) fn has_lookalike(self, branch: Type<'_>) -> bool {
        branch.record().is_some() && self.branches().filter(|(_, it)| it.record().is_some()).nth(1).is_some()
    }

    /// The branch that a variant is named like, or else the one at its position if no other could be meant.
    pub(super) fn unmistakable_branch(self, position: u32, variant: &str) -> Option<(usize, Type<'s>)> {
        let at_position = || self.branches().nth(position as usize).filter(|&(_, it)| !self.has_lookalike(it));
        self.named(variant).or_else(at_position)
    }

    /// The branch that a struct is named like, if that is a record other than `chosen`.
    pub(super) fn other_record(self, name: &str, chosen: Type<'_>) -> Option<usize> {
        let other = self.named(name).filter(|(_, branch)| branch.record().is_some() && branch.name != chosen.name);
        other.map(|(index, _)| index)
    }

    /// The variant for the branch at `index`. `learned` knows the variants that have shown their branch through their
    /// struct.
    pub(super) fn variant_for(
        self,
        index: usize,
        variants: &[&'static str],
        learned: impl Fn(&str) -> Option<usize>,
    ) -> Variant {
        let by_name: Vec<_> =
            variants.iter().map(|it| self.named(it).map(|(at, _)| at).or_else(|| learned(it))).collect();
        let claim = |position: usize| {
            // `Int(i64)` may well stand for the long at its position, unless that has a variant of its own.
            let keeps_position = self.branches().nth(position).is_some_and(|(own, branch)| {
                let named = self.named(variants[position]);
                is_number(branch) && named.is_some_and(|(_, it)| is_number(it)) && !by_name.contains(&Some(own))
            });
            by_name[position].filter(|_| !keeps_position)
        };
        let claims: Vec<_> = (0..variants.len()).map(claim).collect();
        if let Some(position) = claims.iter().position(|claim| *claim == Some(index)) {
            return Variant::Named(variants[position]);
        }
        // Those that keep their own position are paired first, and the rest in their order.
        let is_free = |position: usize| claims.get(position).is_none_or(Option::is_none);
        let unnamed = self.branches().enumerate().filter(|(_, (at, _))| !claims.contains(&Some(*at)));
        let own = self.branches().take_while(|(at, _)| *at != index).count();
        if is_free(own) {
            return Variant::AtPosition(own);
        }
        let rank = unnamed.clone().filter(|&(position, _)| position < own && !is_free(position)).count();
        let mut left =
            (0..variants.len()).filter(|&it| is_free(it) && unnamed.clone().all(|(position, _)| position != it));
        left.nth(rank).map_or(Variant::AtPosition(usize::MAX), |position| Variant::LeftOver(variants[position]))
    }
}

pub(super) fn is_number(of: Type<'_>) -> bool {
    matches!(of.kind, Kind::Int | Kind::Long | Kind::Float | Kind::Double)
}

/// A decimal's precision and scale do not count.
pub(super) fn is_alike(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes()
            .take_while(|&byte| byte != b'(')
            .filter(|byte| !b"_-".contains(byte))
            .map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}
