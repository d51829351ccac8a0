package sqldb

import (
	"errors"
	"regexp"
	"strings"
)

// Class is what the library needs to know about a database's error.
type Class int

// The classes.
const (
	Other Class = iota
	// Aborted is a deadlock or a serialization failure: the same transaction may succeed next time.
	Aborted
	Duplicate
	Constraint
	LockTimeout
	NoTable
	// NoAccess is a table that the user has no right to.
	NoAccess
	NoSavepoint
)

// ErrAborted marks the library's own errors of the class Aborted.
var ErrAborted = errors.New("escrow: the transaction was aborted")

var postgresClasses = map[string]Class{
	"40001": Aborted, "40P01": Aborted, "23505": Duplicate, "25P02": Constraint, "55P03": LockTimeout,
	"42P01": NoTable, "42501": NoAccess,
}

var mysqlClasses = map[string]Class{
	"1213": Aborted, "1020": Aborted, "1062": Duplicate, "1205": LockTimeout,
	"1146": NoTable, "1142": NoAccess, "1143": NoAccess, "1044": NoAccess, "1305": NoSavepoint,
}

var mysqlError = regexp.MustCompile(`\bError (\d{4})\b`)

// The first that matches counts.
var sqliteClasses = []struct {
	text  string
	class Class
}{
	{"database is locked", Aborted},
	{"UNIQUE constraint failed", Duplicate},
	{"constraint failed", Constraint},
	{"no such table", NoTable},
	{"no such savepoint", NoSavepoint},
}

// Classify works without importing any driver. Those for PostgreSQL share a method, and the others
// pass on the database's own number or words.
func (d Dialect) Classify(err error) Class {
	switch {
	case err == nil:
	case errors.Is(err, ErrAborted):
		return Aborted
	case d == Postgres:
		var server interface{ SQLState() string }
		if !errors.As(err, &server) {
			return Other
		}
		if class, ok := postgresClasses[server.SQLState()]; ok || !strings.HasPrefix(server.SQLState(), "23") {
			return class
		}
		return Constraint
	case d == MySQL:
		if match := mysqlError.FindStringSubmatch(err.Error()); match != nil {
			return mysqlClasses[match[1]]
		}
	default:
		for _, known := range sqliteClasses {
			if strings.Contains(err.Error(), known.text) {
				return known.class
			}
		}
	}
	return Other
}
