//! Learning from a server that may lie.

use std::collections::BTreeMap;

use super::{Catalog, Column, Function, Relation, Standing};

impl Catalog {
    /// This pinned catalog with what is new in the server's. Whatever was protected stays so, in
    /// the same position, even where the server now says that it is plain, moved or gone.
    pub fn refresh(&self, server: &Self) -> Self {
        let mut fresh = server.clone();
        fresh.home = fresh.home.or_else(|| self.home.clone());
        fresh.types.extend(self.types.clone());
        fresh.filter_names.extend(self.filter_names.clone());
        for (name, pinned) in &self.functions {
            let reported = fresh.functions.entry(name.clone()).or_default();
            let missing = pinned.iter().filter(|old| !reported.iter().any(|new| keeps(new, old)));
            // Of the overloads that fit a call equally well, the first decides.
            reported.splice(..0, missing.cloned().collect::<Vec<_>>());
        }
        for (name, pinned) in &self.relations {
            if pinned.iter().any(Relation::is_protected) {
                reconcile(pinned, fresh.relations.entry(name.clone()).or_default());
            }
        }
        fresh
    }

    /// The relations with a column that is plain in `earlier` and protected here.
    pub fn encrypted_since<'a>(&'a self, earlier: &'a Self) -> impl Iterator<Item = &'a str> {
        let was_plain = |relation: &Relation, column: &Column| {
            let mut old = earlier.candidates(&relation.name).into_iter().flat_map(|r| &r.columns);
            old.any(|old| old.name == column.name && old.protected.is_none())
        };
        let relations = self.relations.values().flatten();
        relations
            .filter(move |r| r.columns.iter().any(|c| c.protected.is_some() && was_plain(r, c)))
            .map(|relation| relation.name.name.as_str())
    }

    /// `shared`, with the changes that made this catalog of `base`. Others may have committed DDL
    /// of their own since `base` was taken from `shared`.
    pub fn rebase(&self, base: &Self, shared: &Self) -> Self {
        Self {
            home: self.home.clone().or_else(|| shared.home.clone()),
            relations: rebase(&self.relations, &base.relations, &shared.relations),
            types: rebase(&self.types, &base.types, &shared.types),
            functions: rebase(&self.functions, &base.functions, &shared.functions),
            function_names: &self.function_names | &shared.function_names,
            filter_names: &self.filter_names | &shared.filter_names,
        }
    }
}

type ByName<T> = BTreeMap<String, T>;

fn rebase<T: Clone + PartialEq>(
    own: &ByName<T>,
    base: &ByName<T>,
    shared: &ByName<T>,
) -> ByName<T> {
    let entry = |name: &String| {
        let newest = if own.get(name) == base.get(name) { shared } else { own };
        Some((name.clone(), newest.get(name)?.clone()))
    };
    own.keys().chain(shared.keys()).filter_map(entry).collect()
}

/// Holds the server's relations of one name to the pinned ones.
fn reconcile(pinned: &[Relation], reported: &mut Vec<Relation>) {
    let mut absent = Vec::new();
    for old in pinned.iter().filter(|relation| relation.is_protected()) {
        let place = if old.name.schema.is_some() {
            reported.iter().position(|relation| relation.name == old.name)
        } else {
            // The client created it. It is the newcomer, or else it replaced a view.
            let is_new = |relation: &Relation| pinned.iter().all(|old| old.name != relation.name);
            let fits = |relation: &Relation| extends(&relation.columns, &old.columns);
            (reported.iter().position(|relation| is_new(relation) && fits(relation)))
                .or_else(|| reported.iter().position(fits))
                .or_else(|| reported.iter().position(is_new))
        };
        match place {
            None if old.is_disputed_for_good() => absent.push(old.clone()),
            None => absent.push(Relation { standing: Standing::Absent, ..old.clone() }),
            Some(place) => hold(&mut reported[place], old),
        }
    }
    reported.extend(absent);
}

fn hold(reported: &mut Relation, pinned: &Relation) {
    hold_parents(reported, pinned);
    if extends(&reported.columns, &pinned.columns) && !pinned.is_disputed_for_good() {
        return;
    }
    let mut columns = pinned.columns.clone();
    for new in reported.columns.drain(..) {
        match columns.iter_mut().find(|old| old.name == new.name) {
            Some(old) => old.protected = old.protected.or(new.protected),
            None => columns.push(new),
        }
    }
    reported.columns = columns;
    reported.standing = Standing::Disputed;
}

/// A made-up parent would take a column's pin with it when the client drops or renames its namesake.
fn hold_parents(reported: &mut Relation, pinned: &Relation) {
    let is_new = |parent| !pinned.has_parent(parent);
    let is_changed =
        |old: &Column| reported.column(&old.name).is_some_and(|new| new.inherited != old.inherited);
    let lost = pinned.parents.iter().filter(|parent| !reported.has_parent(parent));
    let lost: Vec<_> = lost.cloned().collect();
    let differs = !lost.is_empty()
        || reported.parents.iter().any(is_new)
        || pinned.columns.iter().any(is_changed);
    reported.doubts_parents = pinned.doubts_parents || differs;
    reported.parents.extend(lost);
}

/// Whether `new` is `old`, but for changes to the table whose rows it returns.
fn keeps(new: &Function, old: &Function) -> bool {
    new.result == old.result
        && new.parameters.len() == old.parameters.len()
        && extends(&new.parameters, &old.parameters)
        && extends(&new.columns, &old.columns)
}

/// Whether `new` is `old` with columns added at the end, or encrypted.
fn extends(new: &[Column], old: &[Column]) -> bool {
    let keeps = |(new, old): (&Column, &Column)| {
        new.name == old.name && (old.protected.is_none() || old.protected == new.protected)
    };
    new.len() >= old.len() && new.iter().zip(old).all(keeps)
}
