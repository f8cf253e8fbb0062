//! The tree of a parsed template. A field named `at` is a byte offset into the source.

mod lexer;
mod literal;
mod parser;

use std::collections::HashMap;

use bytes::Bytes;

pub(crate) use parser::parse;

use crate::function::Function;

pub(crate) struct Tree {
    pub(crate) main: Vec<Node>,
    /// The bodies of `define` and `block`, by the number of their name.
    pub(crate) definitions: HashMap<usize, Vec<Node>>,
    /// A [`Variable`] is an index into this.
    pub(crate) variable_names: Vec<String>,
}

/// Stands for the name of a variable.
#[derive(Clone, Copy)]
pub(crate) struct Variable(pub(crate) usize);

impl Variable {
    /// `$`
    pub(crate) const ROOT: Self = Self(0);
}

pub(crate) struct Node {
    pub(crate) at: usize,
    pub(crate) kind: NodeKind,
}

pub(crate) enum NodeKind {
    Text(Bytes),
    Action(Pipeline),
    /// `if` or `with`. The first branch whose test holds is taken.
    Choice {
        branches: Vec<Branch>,
        otherwise: Vec<Node>,
        moves_dot: bool,
    },
    Range {
        each: Branch,
        otherwise: Vec<Node>,
    },
    Template {
        name: usize,
        argument: Option<Pipeline>,
    },
    Break,
    Continue,
}

pub(crate) struct Branch {
    pub(crate) pipeline: Pipeline,
    pub(crate) body: Vec<Node>,
}

pub(crate) struct Pipeline {
    pub(crate) at: usize,
    /// What `:=` or `=` gives the result to.
    pub(crate) variables: Vec<Variable>,
    pub(crate) is_assignment: bool,
    pub(crate) commands: Vec<Command>,
}

pub(crate) struct Command {
    pub(crate) head: Operand,
    pub(crate) arguments: Vec<Operand>,
}

/// A term and the `.names` after it.
pub(crate) struct Operand {
    pub(crate) at: usize,
    pub(crate) term: Term,
    pub(crate) fields: Vec<String>,
}

pub(crate) enum Term {
    Dot,
    Nil,
    Bool(bool),
    Number(Number),
    String(Bytes),
    Variable(Variable),
    Function(&'static str, &'static Function),
    /// `and` or `or`, which stop at the first argument whose truth is `stops_at`.
    ShortCircuit {
        stops_at: bool,
    },
    Pipeline(Box<Pipeline>),
}

#[derive(Clone, Copy)]
pub(crate) enum Number {
    Int(i64),
    Float(f64),
    Complex(f64, f64),
    /// Fits only an unsigned type. Go refuses it when it is used, not when it is parsed.
    TooLarge,
}
