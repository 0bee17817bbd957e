//! Inheritance: how a change to a table's columns reaches its children and partitions.

use super::{Catalog, Column, Name, Relation, Standing};

impl Catalog {
    /// The relations that `name` could mean, and all that inherit from them.
    pub(crate) fn family(&self, name: &Name) -> Vec<&Relation> {
        self.family_through(name, |_| true)
    }

    /// Adds a column to a table and its heirs.
    pub(crate) fn add_column(&mut self, table: &Name, new: &Column) {
        for relation in self.heirs_mut(table) {
            let inherited = !relation.name.could_be(table);
            relation.merge(Column { inherited, ..new.clone() });
        }
        self.pin_in_doubtful(table, new);
    }

    /// Changes a column of a table and its heirs.
    pub(crate) fn change_column(&mut self, table: &Name, name: &str, change: impl Fn(&mut Column)) {
        let columns = self.heirs_mut(table).flat_map(|relation| &mut relation.columns);
        let mut changed = None;
        for column in columns.filter(|column| column.name == name) {
            change(column);
            changed = Some(column.clone());
        }
        changed.iter().for_each(|column| self.pin_in_doubtful(table, column));
    }

    /// Drops a column as PostgreSQL does. A child keeps it if it declared the column too, if another
    /// parent has it, or under `ONLY`.
    pub(crate) fn drop_column(&mut self, table: &Name, name: &str, only: bool) {
        let has_it = |relation: &Relation| relation.column(name).is_some();
        let mut losers = names(self.candidates(table).into_iter().filter(|r| has_it(r)));
        self.edit(&losers, |relation| relation.columns.retain(|column| column.name != name));
        while let Some(parent) = losers.pop() {
            let children = self.children(&parent).filter(|child| has_it(child));
            let (doubtful, sure): (Vec<_>, Vec<_>) = children.partition(|c| c.doubts_parents);
            let doubtful = names(doubtful.into_iter().flat_map(|child| self.family(&child.name)));
            let is_lost = |child: &&Relation| {
                child.column(name).is_some_and(|column| column.inherited)
                    && (only || !self.is_handed_down(child, name))
            };
            let lost = names(sure.into_iter().filter(is_lost));
            self.edit(&doubtful, Relation::dispute);
            if only {
                self.edit(&lost, |child| child.claim(|column| column == name));
            } else {
                self.edit(&lost, |child| child.columns.retain(|column| column.name != name));
                losers.extend(lost);
            }
        }
    }

    /// `INHERIT`, or `ATTACH PARTITION`, after which the child has no columns of its own.
    pub(crate) fn attach(&mut self, child: &Name, parent: &Name, as_partition: bool) {
        self.edit(&names(self.candidates(child)), |child| {
            child.parents.retain(|old| !old.could_be(parent));
            child.parents.push(parent.clone());
            child.columns.iter_mut().for_each(|column| column.inherited |= as_partition);
        });
    }

    /// `NO INHERIT` or `DETACH PARTITION`. What only that parent had becomes the child's own.
    pub(crate) fn detach(&mut self, child: &Name, parent: &Name) {
        for mut child in self.candidates(child).into_iter().cloned().collect::<Vec<_>>() {
            child.parents.retain(|old| !old.could_be(parent));
            let before = child.clone();
            child.claim(|column| !self.is_handed_down(&before, column));
            self.edit(&[before.name], |relation| relation.clone_from(&child));
        }
    }

    /// Those that may or may not be in the family may have got an encrypted column too.
    fn pin_in_doubtful(&mut self, table: &Name, column: &Column) {
        let heirs = self.heirs(table);
        let mut doubtful = names(self.family(table));
        doubtful.retain(|name| column.protected.is_some() && !heirs.contains(name));
        self.edit(&doubtful, |relation| {
            relation.merge(column.clone());
            relation.dispute();
        });
    }

    /// The family, but for those whose place in it is in doubt.
    fn heirs(&self, table: &Name) -> Vec<Name> {
        names(self.family_through(table, |child| !child.doubts_parents))
    }

    fn heirs_mut(&mut self, table: &Name) -> impl Iterator<Item = &mut Relation> {
        let heirs = self.heirs(table);
        self.relations_mut().filter(move |relation| heirs.contains(&relation.name))
    }

    fn family_through(&self, name: &Name, counts: impl Fn(&Relation) -> bool) -> Vec<&Relation> {
        let (mut family, mut next) = (self.candidates(name), 0);
        while let Some(&parent) = family.get(next) {
            for child in self.children(&parent.name) {
                if counts(child) && family.iter().all(|known| known.name != child.name) {
                    family.push(child);
                }
            }
            next += 1;
        }
        family
    }

    fn children<'a>(&'a self, parent: &'a Name) -> impl Iterator<Item = &'a Relation> {
        self.relations.values().flatten().filter(|child| child.has_parent(parent))
    }

    fn is_handed_down(&self, child: &Relation, column: &str) -> bool {
        let mut parents = child.parents.iter().flat_map(|parent| self.candidates(parent));
        parents.any(|parent| parent.column(column).is_some())
    }

    fn edit(&mut self, names: &[Name], change: impl Fn(&mut Relation)) {
        for name in names {
            let namesakes = self.relations.get_mut(&name.name).into_iter().flatten();
            namesakes.filter(|relation| relation.name == *name).for_each(&change);
        }
    }
}

impl Relation {
    /// Adds a column, or merges it with the one of its name, which stays protected if either is.
    pub fn merge(&mut self, new: Column) {
        match self.columns.iter_mut().find(|old| old.name == new.name) {
            Some(old) => {
                old.protected = old.protected.or(new.protected);
                old.inherited &= new.inherited;
            }
            None => self.columns.push(new),
        }
    }

    /// Only the server could say whether it followed the DDL of a parent that is in doubt.
    pub(super) fn is_disputed_for_good(&self) -> bool {
        self.doubts_parents && self.standing == Standing::Disputed
    }

    pub(super) fn has_parent(&self, name: &Name) -> bool {
        self.parents.iter().any(|parent| parent.could_be(name))
    }

    pub(super) fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    fn dispute(&mut self) {
        (self.doubts_parents, self.standing) = (true, Standing::Disputed);
    }

    /// Makes the chosen columns its own.
    fn claim(&mut self, chosen: impl Fn(&str) -> bool) {
        self.columns.iter_mut().for_each(|column| column.inherited &= !chosen(&column.name));
    }
}

fn names<'a>(relations: impl IntoIterator<Item = &'a Relation>) -> Vec<Name> {
    relations.into_iter().map(|relation| relation.name.clone()).collect()
}
