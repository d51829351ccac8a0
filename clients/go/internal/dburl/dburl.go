// Package dburl opens databases by the URLs that Escrow's programs take. The library does not import
// it, and so links no driver.
package dburl

import (
	"database/sql"
	"errors"
	"net"
	"net/url"
	"strings"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // The driver "pgx".
	_ "github.com/mattn/go-sqlite3"    // The driver "sqlite3".
)

// Source is what sql.Open takes.
type Source struct{ Driver, DSN string }

// Parse takes postgresql://..., mysql://... or sqlite:PATH. The options of a URL are its driver's.
func Parse(address string) (Source, error) {
	if path, ok := strings.CutPrefix(address, "sqlite:"); ok && path != "" {
		return Source{"sqlite3", "file:" + url.PathEscape(path) + "?_busy_timeout=60000"}, nil
	}
	switch u, err := url.Parse(address); {
	case err == nil && (u.Scheme == "postgresql" || u.Scheme == "postgres"):
		return Source{"pgx", address}, nil
	case err == nil && u.Scheme == "mysql":
		return mysqlSource(u)
	}
	// The parser's own complaint would quote the password.
	return Source{}, errors.New("the database's address is malformed; write postgresql://..., mysql://... or sqlite:PATH")
}

func mysqlSource(u *url.URL) (Source, error) {
	config, err := mysql.ParseDSN("/?" + u.RawQuery)
	if err != nil {
		return Source{}, err
	}
	config.Net, config.Addr, config.DBName = "tcp", u.Host, strings.TrimPrefix(u.Path, "/")
	config.User = u.User.Username()
	config.Passwd, _ = u.User.Password()
	if config.TLSConfig == "" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback() {
		config.TLSConfig = "true"
	}
	return Source{"mysql", config.FormatDSN()}, nil
}

// Open is sql.Open.
func (s Source) Open() (*sql.DB, error) { return sql.Open(s.Driver, s.DSN) }

// Bind rewrites a statement with $1 and $2, in that order, for the driver.
func (s Source) Bind(statement string) string {
	if s.Driver != "mysql" {
		return statement
	}
	return strings.NewReplacer("$1", "?", "$2", "?").Replace(statement)
}
