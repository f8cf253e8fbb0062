//! Which variables exist at a point in the source.

use std::collections::HashMap;

use crate::syntax::Variable;

pub(super) struct Scope<'a> {
    numbers: HashMap<&'a str, Variable>,
    visible: Visible,
}

/// The declarations of the template or definition being read.
#[derive(Default)]
pub(super) struct Visible {
    in_order: Vec<usize>,
    counts: HashMap<usize, usize>,
}

impl<'a> Scope<'a> {
    pub(super) fn new() -> Self {
        Self { numbers: HashMap::from([("$", Variable::ROOT)]), visible: Visible::default() }
    }

    pub(super) fn declare(&mut self, name: &'a str) -> Variable {
        let unused = Variable(self.numbers.len());
        let variable = *self.numbers.entry(name).or_insert(unused);
        self.visible.in_order.push(variable.0);
        *self.visible.counts.entry(variable.0).or_default() += 1;
        variable
    }

    pub(super) fn find(&self, name: &str) -> Option<Variable> {
        let variable = *self.numbers.get(name)?;
        (name == "$" || self.visible.counts.get(&variable.0) > Some(&0)).then_some(variable)
    }

    pub(super) fn mark(&self) -> usize {
        self.visible.in_order.len()
    }

    /// Forgets what was declared since `mark`.
    pub(super) fn unwind(&mut self, mark: usize) {
        for number in self.visible.in_order.drain(mark..) {
            self.visible.counts.entry(number).and_modify(|count| *count -= 1);
        }
    }

    /// Hides every variable but `$`.
    pub(super) fn enter_definition(&mut self) -> Visible {
        std::mem::take(&mut self.visible)
    }

    pub(super) fn leave_definition(&mut self, outer: Visible) {
        self.visible = outer;
    }

    pub(super) fn into_names(self) -> Vec<String> {
        let mut names = vec![String::new(); self.numbers.len()];
        for (name, variable) in self.numbers {
            names[variable.0] = name.into();
        }
        names
    }
}
