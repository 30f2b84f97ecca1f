//! Reads expressions in native syntax.

use super::{
    cursor::Cursor,
    tree::{Expr, For, Kind, Loop, Problem, Result, Step},
    value::Value,
};

const INVALID_FOR: &str = "Invalid `for` expression";

/// Reads text that must be exactly one expression, as the value of a `-var` is.
pub fn read_expression(text: &str) -> Result<Expr> {
    let mut cursor = Cursor::new(text, false);
    let expression = cursor.expression()?;
    if !cursor.peek().is_empty() {
        return Err(cursor.unexpected("Extra characters after expression", "nothing more"));
    }
    Ok(expression)
}

impl Cursor<'_> {
    pub(super) fn expression(&mut self) -> Result<Expr> {
        self.nested(|cursor| {
            let condition = cursor.operations()?;
            if cursor.eat("?") {
                return cursor.conditional(condition);
            }
            Ok(condition)
        })
    }

    fn conditional(&mut self, mut next: Expr) -> Result<Expr> {
        let start = next.span.start;
        let mut cases = Vec::new();
        while cases.is_empty() || self.eat("?") {
            cases.push((next, self.expression()?));
            self.expect(":", "Missing false expression in conditional")?;
            next = self.operations()?;
        }
        self.finish(start, Kind::Conditional(cases, Box::new(next)))
    }

    fn operations(&mut self) -> Result<Expr> {
        let first = self.operand()?;
        let Some(operator) = self.operator() else {
            return Ok(first);
        };
        let start = first.span.start;
        let (mut operands, mut operators) = (vec![first], vec![operator]);
        while operands.len() == operators.len() {
            operands.push(self.operand()?);
            operators.extend(self.operator());
        }
        self.finish(start, Kind::Operations(operands, operators))
    }

    fn operator(&mut self) -> Option<&'static str> {
        const OPERATORS: [&str; 13] = [
            "||", "&&", "==", "!=", "<=", ">=", "<", ">", "+", "-", "*", "/", "%",
        ];
        let rest = self.peek();
        if matches!(rest.as_bytes(), [b'\n' | b',', ..] | [b'/', b'*', ..]) {
            return None;
        }
        let operator = OPERATORS.into_iter().find(|each| rest.starts_with(each))?;
        self.advance(operator.len());
        Some(operator)
    }

    fn operand(&mut self) -> Result<Expr> {
        let next = self.peek().as_bytes();
        let start = self.at;
        let kind = match next {
            [b'!', ..] => self.unary(Kind::Not),
            [b'-', ..] => self.unary(Kind::Negated),
            [b'"', ..] => self.quoted(),
            [b'<', b'<', ..] => self.heredoc(),
            [b'0'..=b'9', ..] => self.number(),
            [b'(', ..] => self.enclosed(false, Self::parenthesized),
            [b'[', ..] => self.enclosed(false, Self::tuple),
            [b'{', ..] => self.enclosed(false, Self::object),
            _ => self.named(),
        };
        let term = self.finish(start, kind?)?;
        self.traversal(term)
    }

    fn unary(&mut self, kind: fn(Box<Expr>) -> Kind) -> Result<Kind> {
        self.advance(1);
        Ok(kind(Box::new(self.nested(Self::operand)?)))
    }

    fn number(&mut self) -> Result<Kind> {
        let (at, bytes) = (self.at, self.rest().as_bytes());
        let mut length = 0;
        loop {
            length += match bytes[length..] {
                [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => 1,
                [b'.', b'e' | b'E', b'0'..=b'9' | b'+' | b'-', ..] => 1,
                [b'e' | b'E', b'0'..=b'9', ..] => 2,
                [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => 3,
                _ => break,
            };
        }
        let number = self.advance(length).parse();
        let invalid = |_| Problem::new(at, "Invalid number", "Text needs quotes around it.");
        Ok(Kind::Literal(Value::Number(number.map_err(invalid)?)))
    }

    /// A keyword, a reference or a call.
    fn named(&mut self) -> Result<Kind> {
        let Some(name) = self.identifier() else {
            return Err(self.unexpected("Invalid expression", "a value"));
        };
        let mut name = name.to_owned();
        while self.eat("::") {
            name += "::";
            name += self.expect_identifier("Missing function name")?;
        }
        if self.peek().starts_with('(') || name.contains(':') {
            self.enclosed(false, Self::arguments)?;
            return Ok(Kind::Call(name));
        }
        Ok(match name.as_str() {
            "null" => Kind::Literal(Value::Null),
            "true" => Kind::Literal(Value::Bool(true)),
            "false" => Kind::Literal(Value::Bool(false)),
            _ => Kind::Name(name),
        })
    }

    fn arguments(&mut self) -> Result<()> {
        self.expect("(", "Missing open parenthesis")?;
        while !self.eat(")") {
            self.expression()?;
            if self.eat("...") || !self.eat(",") {
                return self.expect(")", "Missing argument separator");
            }
        }
        Ok(())
    }

    fn parenthesized(&mut self) -> Result<Kind> {
        self.advance(1);
        let inner = self.expression()?;
        self.expect(")", "Unbalanced parentheses")?;
        Ok(Kind::Parenthesized(Box::new(inner)))
    }

    fn tuple(&mut self) -> Result<Kind> {
        self.advance(1);
        if self.eat_keyword("for") {
            return self.comprehension("]");
        }
        let mut items = Vec::new();
        while !self.eat("]") {
            items.push(self.expression()?);
            if !self.eat(",") && !self.rest().starts_with(']') {
                return Err(self.unexpected("Missing item separator", "`,` or `]`"));
            }
        }
        Ok(Kind::Tuple(items))
    }

    fn object(&mut self) -> Result<Kind> {
        self.advance(1);
        if self.eat_keyword("for") {
            return self.comprehension("}");
        }
        let mut items = Vec::new();
        while !self.eat("}") {
            items.push(self.enclosed(true, Self::object_item)?);
        }
        Ok(Kind::Object(items))
    }

    fn object_item(&mut self) -> Result<(Expr, Expr)> {
        let mut key = self.expression()?;
        if let Kind::Name(name) = key.kind {
            key.kind = Kind::Literal(Value::String(name));
        } else if let Kind::Literal(Value::Null) = key.kind {
            key.kind = Kind::Literal(Value::String("null".into()));
        }
        if !self.eat(":") {
            self.expect("=", "Missing key/value separator")?;
        }
        let value = self.expression()?;
        if !self.eat(",") && !self.rest().starts_with(['\n', '}']) {
            return Err(self.unexpected("Missing attribute separator", "a new line, `,` or `}`"));
        }
        Ok((key, value))
    }

    /// What follows the keyword `for` in a tuple or object.
    fn comprehension(&mut self, close: &str) -> Result<Kind> {
        let over = self.loop_head()?;
        self.expect(":", INVALID_FOR)?;
        let mut key = None;
        if close == "}" {
            key = Some(self.expression()?);
            self.expect("=>", INVALID_FOR)?;
        }
        let comprehension = Box::new(For {
            over,
            value: self.expression()?,
            grouped: key.is_some() && self.eat("..."),
            key,
            condition: (self.eat_keyword("if").then(|| self.expression())).transpose()?,
        });
        self.expect(close, INVALID_FOR)?;
        Ok(Kind::For(comprehension))
    }

    pub(super) fn loop_head(&mut self) -> Result<Loop> {
        let (mut key, mut value) = (None, self.expect_identifier(INVALID_FOR)?);
        if self.eat(",") {
            key = Some(value.to_owned());
            value = self.expect_identifier(INVALID_FOR)?;
        }
        if !self.eat_keyword("in") {
            return Err(self.unexpected(INVALID_FOR, "`in`"));
        }
        Ok(Loop {
            key,
            value: value.to_owned(),
            collection: self.expression()?,
        })
    }

    fn traversal(&mut self, term: Expr) -> Result<Expr> {
        let mut steps = Vec::new();
        loop {
            steps.push(match self.peek().as_bytes() {
                [b'.', b'.', b'.', ..] => break,
                [b'.', ..] => self.dotted_step()?,
                [b'[', ..] => self.enclosed(false, Self::bracketed_step)?,
                _ => break,
            });
            self.count()?;
        }
        if steps.is_empty() {
            return Ok(term);
        }
        self.finish(term.span.start, Kind::Traversal(Box::new(term), steps))
    }

    fn dotted_step(&mut self) -> Result<Step> {
        self.advance(1);
        if self.eat("*") {
            return Ok(Step::AttributeSplat);
        }
        let name = match self.rest().bytes().take_while(u8::is_ascii_digit).count() {
            0 => self.expect_identifier("Invalid attribute name")?,
            digits => self.advance(digits),
        };
        Ok(Step::Attribute(name.to_owned()))
    }

    fn bracketed_step(&mut self) -> Result<Step> {
        self.advance(1);
        let step = if self.eat("*") {
            Step::FullSplat
        } else {
            Step::Index(self.expression()?)
        };
        self.expect("]", "Missing close bracket on index")?;
        Ok(step)
    }
}
