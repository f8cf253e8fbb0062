//! Parses what stands inside an action: declarations, commands and operands.

use super::{Parser, Result, is_keyword};
use crate::error::{Fault, Locate, brief};
use crate::functions;
use crate::syntax::lexer::{Kind, Token};
use crate::syntax::{Command, Operand, Pipeline, Term};

impl Parser<'_> {
    /// A pipeline and the `}}` after it.
    pub(super) fn action(&mut self, is_range: bool) -> Result<Pipeline> {
        let pipeline = self.pipeline(is_range)?;
        match self.next() {
            Token { kind: Kind::Close, .. } => Ok(pipeline),
            Token { at, .. } => Err("unexpected )").at(at),
        }
    }

    /// Stops before `}}` or `)`.
    fn pipeline(&mut self, is_range: bool) -> Result<Pipeline> {
        let at = self.peek(0).at;
        let mut pipeline = Pipeline { at, variables: Vec::new(), is_assignment: false, commands: Vec::new() };
        self.declarations(&mut pipeline, is_range)?;
        while !matches!(self.peek(0).kind, Kind::Close | Kind::RightParen) {
            let command = self.command()?;
            if !pipeline.commands.is_empty() && command.head.fields.is_empty() && is_plain(&command.head.term)
            {
                return Err("only a function can follow |").at(command.head.at);
            }
            pipeline.commands.push(command);
        }
        if pipeline.commands.is_empty() { Err("a value is missing").at(at) } else { Ok(pipeline) }
    }

    fn declarations(&mut self, pipeline: &mut Pipeline, is_range: bool) -> Result<()> {
        while let Kind::Variable(name) = self.peek(0).kind
            && matches!(self.peek(1).kind, Kind::Declare | Kind::Assign | Kind::Comma)
        {
            self.next();
            pipeline.variables.push(self.scope.declare(name));
            let Token { at, kind, .. } = self.next();
            if !matches!(kind, Kind::Comma) {
                pipeline.is_assignment = matches!(kind, Kind::Assign);
                break;
            }
            if !is_range || pipeline.variables.len() > 1 {
                return Err("too many variables").at(at);
            }
            if !matches!(self.peek(0).kind, Kind::Variable(_)) {
                return Err("expected a variable").at(self.peek(0).at);
            }
        }
        Ok(())
    }

    fn command(&mut self) -> Result<Command> {
        let mut command = Command { head: self.operand()?, arguments: Vec::new() };
        loop {
            match self.peek(0) {
                Token { kind: Kind::Close | Kind::RightParen, .. } => return Ok(command),
                Token { kind: Kind::Pipe, .. } => {
                    self.next();
                    return Ok(command);
                }
                Token { follows_space: true, .. } => command.arguments.push(self.operand()?),
                Token { at, .. } => return Err("expected a space, | or }}").at(*at),
            }
        }
    }

    fn operand(&mut self) -> Result<Operand> {
        let Token { at, kind, .. } = self.next();
        let mut fields = Vec::new();
        let term = match kind {
            Kind::LeftParen => self.nested(at, |this| this.parenthesised(at))?,
            Kind::Field(name) => {
                fields.push(name.to_owned());
                Term::Dot
            }
            other => self.term(other).at(at)?,
        };
        while let Token { kind: Kind::Field(name), follows_space: false, at } = *self.peek(0) {
            if fields.is_empty() && is_plain(&term) {
                return Err("unexpected field").at(at);
            }
            fields.push(name.to_owned());
            self.next();
        }
        Ok(Operand { at, term, fields })
    }

    fn parenthesised(&mut self, at: usize) -> Result<Term> {
        let pipeline = self.pipeline(false)?;
        match self.next().kind {
            Kind::RightParen => Ok(Term::Pipeline(Box::new(pipeline))),
            _ => Err("unclosed (").at(at),
        }
    }

    fn term(&self, kind: Kind<'_>) -> std::result::Result<Term, Fault> {
        let unknown =
            |what: &str, name: &str| Fault::described(format!("{what} {} is not defined", brief(name)));
        Ok(match kind {
            Kind::Dot => Term::Dot,
            Kind::String(text) => Term::String(text),
            Kind::Number(number) => Term::Number(number),
            Kind::Variable(name) => {
                Term::Variable(self.scope.find(name).ok_or_else(|| unknown("variable", name))?)
            }
            Kind::Word("nil") => Term::Nil,
            Kind::Word(word @ ("true" | "false")) => Term::Bool(word == "true"),
            Kind::Word(word @ ("and" | "or")) => Term::ShortCircuit { stops_at: word == "or" },
            Kind::Word(word) if is_keyword(word) => {
                return Err(Fault::described(format!("unexpected {word}")));
            }
            Kind::Word(word) => {
                let (name, function) = functions::find(word).ok_or_else(|| unknown("function", word))?;
                Term::Function(name, function)
            }
            _ => return Err("expected a value".into()),
        })
    }
}

/// Whether the term can neither be called nor have a field written after it.
fn is_plain(term: &Term) -> bool {
    matches!(term, Term::Dot | Term::Nil | Term::Bool(_) | Term::Number(_) | Term::String(_))
}
