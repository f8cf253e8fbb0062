//! The table of functions. Each module adds one group; `function` says how their types map to Go's.

mod builtins;
mod case;
mod defaults;
mod dictionaries;
mod documents;
pub(crate) mod extended;
mod lists;
mod numbers;
mod strings;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use crate::function::{Function, Pure, WithEnv};

#[derive(Default)]
pub(crate) struct Table(HashMap<&'static str, Arc<Function>>);

impl Table {
    /// Adds a function of its arguments alone. `names` may list aliases, with spaces between.
    pub(crate) fn pure<P>(&mut self, names: &'static str, function: impl Pure<P>) {
        self.add(names, Function::pure(function));
    }

    /// Adds a function that takes `&mut Env` first, for the budget, the clock or randomness.
    pub(crate) fn with_env<P>(&mut self, names: &'static str, function: impl WithEnv<P>) {
        self.add(names, Function::with_env(function));
    }

    fn add(&mut self, names: &'static str, function: Function) {
        let function = Arc::new(function);
        self.0.extend(names.split(' ').map(|name| (name, function.clone())));
    }
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    builtins::register(&mut table);
    strings::register(&mut table);
    case::register(&mut table);
    numbers::register(&mut table);
    defaults::register(&mut table);
    documents::register(&mut table);
    lists::register(&mut table);
    dictionaries::register(&mut table);
    extended::register(&mut table);
    table
});

pub(crate) fn find(name: &str) -> Option<(&'static str, &'static Function)> {
    TABLE.0.get_key_value(name).map(|(name, function)| (*name, &**function))
}
