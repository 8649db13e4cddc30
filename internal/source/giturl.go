package source

import "net/url"

// SplitGitURL returns a Git address as a GitRepository takes it, and without its login: user@host:path becomes an ssh://
// URL, which keeps only its user. hadSecret reports that a password, or a user name that may be a token, was removed.
func SplitGitURL(address string) (u *url.URL, hadSecret bool, err error) {
	repo, err := parseGitURL(address, Access{})
	if err != nil {
		return nil, false, err
	}
	user, password := repo.access.Username, repo.access.Password
	if repo.url.Scheme == "ssh" && user != "" {
		repo.url.User, user = url.User(user), ""
	}
	return repo.url, user != "" || password != "", nil
}
