//! Builds the tree: text, actions and the keywords that nest them.

mod pipeline;
mod scope;

use std::collections::{HashMap, HashSet};

use bytes::Bytes;

use self::scope::Scope;
use super::lexer::{self, Kind, Token};
use super::{Branch, Node, NodeKind, Tree};
use crate::error::{Fault, Locate, Located};
use crate::go::unicode::prefix_length;

const MAX_SOURCE: usize = 1 << 20;
const MAX_NESTING: usize = 100;

type Result<T> = std::result::Result<T, Located>;

pub(crate) fn parse(source: &Bytes) -> Result<Tree> {
    if source.len() > MAX_SOURCE {
        return Err(Fault::limit(format!("the template exceeds the limit of {} MiB", MAX_SOURCE >> 20)))
            .at(0);
    }
    let mut parser = Parser {
        tokens: lexer::tokens(source)?.into_iter(),
        end: Token { at: source.len(), follows_space: false, kind: Kind::End },
        scope: Scope::new(),
        template_numbers: HashMap::new(),
        definitions: HashMap::new(),
        filled_definitions: HashSet::new(),
        nesting: 0,
        is_in_range: false,
    };
    match parser.nodes()? {
        (main, Stop::Source) => {
            Ok(Tree { main, definitions: parser.definitions, variable_names: parser.scope.into_names() })
        }
        (_, Stop::End(at)) => Err("unexpected {{ end }}").at(at),
        (_, Stop::Else(at)) => Err("unexpected {{ else }}").at(at),
    }
}

/// What ended a run of nodes.
enum Stop {
    Source,
    End(usize),
    /// The rest of that action is still to be read.
    Else(usize),
}

struct Parser<'a> {
    tokens: std::vec::IntoIter<Token<'a>>,
    end: Token<'a>,
    scope: Scope<'a>,
    template_numbers: HashMap<Bytes, usize>,
    definitions: HashMap<usize, Vec<Node>>,
    filled_definitions: HashSet<usize>,
    nesting: usize,
    is_in_range: bool,
}

impl<'a> Parser<'a> {
    fn peek(&self, ahead: usize) -> &Token<'a> {
        self.tokens.as_slice().get(ahead).unwrap_or(&self.end)
    }

    fn next(&mut self) -> Token<'a> {
        self.tokens.next().unwrap_or(Token { kind: Kind::End, ..self.end })
    }

    fn close(&mut self) -> Result<()> {
        match self.next() {
            Token { kind: Kind::Close, .. } => Ok(()),
            Token { at, .. } => Err("expected }}").at(at),
        }
    }

    fn nested<T>(&mut self, at: usize, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(Fault::limit(format!("the template exceeds the limit of {MAX_NESTING} levels")))
                .at(at);
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn nodes(&mut self) -> Result<(Vec<Node>, Stop)> {
        let mut nodes = Vec::new();
        loop {
            let Token { at, kind, .. } = self.next();
            let kind = match (kind, &self.peek(0).kind) {
                (Kind::End, _) => return Ok((nodes, Stop::Source)),
                (Kind::Text(text), _) => NodeKind::Text(text),
                (_, &Kind::Word(keyword)) if is_keyword(keyword) => {
                    self.next();
                    match keyword {
                        "end" => return self.close().map(|()| (nodes, Stop::End(at))),
                        "else" => return Ok((nodes, Stop::Else(at))),
                        "define" if self.nesting == 0 => {
                            self.nested(at, |this| this.define(at))?;
                            continue;
                        }
                        _ => self.nested(at, |this| this.control(keyword, at))?,
                    }
                }
                _ => NodeKind::Action(self.action(false)?),
            };
            nodes.push(Node { at, kind });
        }
    }

    /// The nodes up to the `end` of what began at `start`.
    fn last_body(&mut self, start: usize) -> Result<Vec<Node>> {
        match self.nodes()? {
            (nodes, Stop::End(_)) => Ok(nodes),
            (_, Stop::Else(at)) => Err("unexpected {{ else }}").at(at),
            (_, Stop::Source) => Err(UNCLOSED).at(start),
        }
    }

    fn control(&mut self, keyword: &str, at: usize) -> Result<NodeKind> {
        match keyword {
            "if" | "with" => self.choice(keyword, at),
            "range" => self.range(at),
            "template" | "block" => self.template(keyword == "block", at),
            "define" => Err("{{ define }} is allowed only at the top level").at(at),
            _ if !self.is_in_range => Err("{{ break }} and {{ continue }} need a {{ range }}").at(at),
            "break" => self.close().map(|()| NodeKind::Break),
            _ => self.close().map(|()| NodeKind::Continue),
        }
    }

    fn choice(&mut self, keyword: &str, at: usize) -> Result<NodeKind> {
        let mark = self.scope.mark();
        let mut branches = Vec::new();
        let otherwise = loop {
            let pipeline = self.action(false)?;
            let (body, stop) = self.nodes()?;
            branches.push(Branch { pipeline, body });
            match (stop, &self.peek(0).kind) {
                (Stop::Else(_), Kind::Word(word)) if *word == keyword => self.next(),
                (stop, _) => break self.otherwise(stop, at)?,
            };
        };
        self.scope.unwind(mark);
        Ok(NodeKind::Choice { branches, otherwise, moves_dot: keyword == "with" })
    }

    fn range(&mut self, at: usize) -> Result<NodeKind> {
        let mark = self.scope.mark();
        let pipeline = self.action(true)?;
        let was_in_range = std::mem::replace(&mut self.is_in_range, true);
        let (body, stop) = self.nodes()?;
        self.is_in_range = was_in_range;
        let otherwise = self.otherwise(stop, at)?;
        self.scope.unwind(mark);
        Ok(NodeKind::Range { each: Branch { pipeline, body }, otherwise })
    }

    fn otherwise(&mut self, stop: Stop, start: usize) -> Result<Vec<Node>> {
        match stop {
            Stop::Source => Err(UNCLOSED).at(start),
            Stop::End(_) => Ok(Vec::new()),
            Stop::Else(_) => self.close().and_then(|()| self.last_body(start)),
        }
    }

    fn template(&mut self, is_block: bool, at: usize) -> Result<NodeKind> {
        let name = self.template_name()?;
        if !is_block && matches!(self.peek(0).kind, Kind::Close) {
            return self.close().map(|()| NodeKind::Template { name, argument: None });
        }
        let argument = Some(self.action(false)?);
        if is_block {
            self.definition(name, at)?;
        }
        Ok(NodeKind::Template { name, argument })
    }

    fn define(&mut self, at: usize) -> Result<()> {
        let name = self.template_name()?;
        self.close()?;
        self.definition(name, at)
    }

    fn template_name(&mut self) -> Result<usize> {
        let unused = self.template_numbers.len();
        match self.next() {
            Token { kind: Kind::String(name), .. } => {
                Ok(*self.template_numbers.entry(name).or_insert(unused))
            }
            Token { at, .. } => Err("expected the name of a template, in quotes").at(at),
        }
    }

    fn definition(&mut self, name: usize, at: usize) -> Result<()> {
        let outer_variables = self.scope.enter_definition();
        let was_in_range = std::mem::take(&mut self.is_in_range);
        let body = self.last_body(at)?;
        self.is_in_range = was_in_range;
        self.scope.leave_definition(outer_variables);
        // A blank definition gives way to any other.
        let is_blank = is_blank(&body);
        if !self.filled_definitions.contains(&name) {
            self.definitions.insert(name, body);
        }
        if !is_blank && !self.filled_definitions.insert(name) {
            return Err("a template of this name is already defined").at(at);
        }
        Ok(())
    }
}

const UNCLOSED: &str = "this has no {{ end }}";

fn is_keyword(word: &str) -> bool {
    matches!(
        word,
        "block" | "break" | "continue" | "define" | "else" | "end" | "if" | "range" | "template" | "with"
    )
}

fn is_blank(nodes: &[Node]) -> bool {
    let is_space = |text: &Bytes| prefix_length(text, char::is_whitespace) == text.len();
    nodes.iter().all(|node| matches!(&node.kind, NodeKind::Text(text) if is_space(text)))
}
